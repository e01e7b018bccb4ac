"""`landloom demo`: the whole story on a small synthetic archive, with no network."""
