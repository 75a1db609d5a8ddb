from harness.service import eventually


def whole_metrics(service):
    """The text of `/metrics`. A cold gateway's first query of a store may time out, and then lacks its series."""

    def whole():
        text = service.http.get("/metrics").text
        stores = [line for line in text.splitlines() if line.startswith("envhost_store_up")]
        return all(line.endswith(" 1.0") for line in stores) and text

    return eventually(whole, what="an answer from every store")
