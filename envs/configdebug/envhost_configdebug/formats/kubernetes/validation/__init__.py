"""The rules that find faults in manifests."""
