"""The two jobs. Modules named `graph` and `*_graph` hold the Beam; the others are plain Python."""
