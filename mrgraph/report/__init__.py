"""Plans and runs as text, pictures and pages."""
