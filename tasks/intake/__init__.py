"""From a delivery as a crew saved it to rows of the manifest."""
