"""What a schedule decides when nobody is there. It never promotes."""
