"""Model specifications, links and design bases."""
