"""The frameworks that minigrad is measured against, each tuned as a skilled user would."""
