"""Lists of recordings, from folders, manifests and known corpora."""
