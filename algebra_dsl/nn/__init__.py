"""Plain torch modules: readouts, flows, traces and convolutions."""
