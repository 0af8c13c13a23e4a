"""The chaos run: records go through a real install while its processes, servers and outside services fail."""
