"""A run's own checkout of a repository, the sandbox that commands run in, and the tools that use both."""
