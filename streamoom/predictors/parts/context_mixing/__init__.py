"""Context mixing, in the family of PAQ (Mahoney, 2005), on digits of 16 values in place of bits."""
