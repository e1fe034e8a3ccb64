"""`inshuman evaluate`: the metrics of InsHuman and Teleportraits, with intervals and a report."""
