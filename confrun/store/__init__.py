"""Keys, manifests, locks and publishing by rename."""
