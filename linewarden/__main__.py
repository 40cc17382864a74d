"""`python -m linewarden` is the `linewarden` command."""

from linewarden.cli import main

main()
