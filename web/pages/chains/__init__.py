"""The Tools page, the step editor, Place, and scripts."""
