"""Joint fits over groups, at a cost linear in their number."""
