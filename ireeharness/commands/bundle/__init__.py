"""One archive that reproduces a fault on another machine. docs/bundles.md gives the format."""
