"""Python runs this in each process of the install that has this folder on its path."""

import resource

MEMORY_CAP = 500_000_000

if __name__ == "sitecustomize":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
