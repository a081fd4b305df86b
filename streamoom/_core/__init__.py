"""What all models share: the base class, parameters, symbols and interrupts."""
