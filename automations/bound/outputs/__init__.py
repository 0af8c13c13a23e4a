"""What a bound run can leave behind: messages, work items, pull requests, a flag and notes."""
