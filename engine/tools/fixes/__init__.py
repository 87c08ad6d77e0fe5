"""The search for the smallest change under which a failed check passes. Nothing is offered untried."""
