"""What a fit can be asked, each answer with its interval."""
