"""From tagged records to a profile of each user."""
