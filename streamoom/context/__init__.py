"""What followed each context: count tables, the sNML rules and the suffix tree."""
