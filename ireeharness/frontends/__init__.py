"""From what the user names as WORKLOAD to a `Workload`. `load` has the table of them."""
