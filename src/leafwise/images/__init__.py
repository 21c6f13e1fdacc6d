"""Files into upright pixels, and operations on those pixels."""
