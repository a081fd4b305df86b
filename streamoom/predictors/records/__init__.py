"""Events as records: their times and fields, and when and how a sequence will end."""
