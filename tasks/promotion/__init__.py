"""From a registered candidate to the champion: gates, decisions, and the ledger that records them."""
