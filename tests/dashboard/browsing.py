"""A visitor in a real Chromium, who notes every console error and every request to another address."""

import contextlib
import os

from harness.tools import system_program

PATIENCE_MS = 1000 * int(os.environ.get("ENVHOST_TEST_BROWSER_PATIENCE_S", 90))
"""Long, for a busy machine. Shorten it to see a failure sooner."""


@contextlib.contextmanager
def chromium():
    """Its headless shell, which is Playwright's own choice too, takes a third of the whole browser's time."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=system_program("chromium-headless-shell"))


def expect(subject):
    from playwright import sync_api

    return sync_api.expect(subject)


class Visitor:
    def __init__(self, browser, url, **options):
        self.url = url
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.errors = []
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", self._check_address)

    def _check_address(self, request):
        if not request.url.startswith((f"{self.url}/", "data:")):
            self.errors.append(f"a request to {request.url}")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, path):
        self.page.goto(self.url + path if path.startswith("/") else path)  # The URL may end in a prefix.
        return self.ready()

    def ready(self):
        self["html[data-ready]"].wait_for(state="attached")
        return self

    def press(self, name, within="body"):
        self[within].get_by_role("button", name=name, exact=True).click()

    def sees(self, text, within="main"):
        expect(self[within]).to_contain_text(text, use_inner_text=True)

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.press("Sign in")

    def expects_errors(self, text):
        """Chromium reports every refused request as an error. Forget those that the test asked for."""
        self.page.evaluate("0")
        assert any(text in error for error in self.errors), self.errors
        self.errors[:] = [error for error in self.errors if text not in error]

    def play(self, env, task=None, seed=None, **options):
        """Open the playground and press Reset, discarding any live episode. It returns the new episode's id."""
        self.open(f"/ui/playground/{env}")
        before = self["#episode-link"].get_attribute("href")
        if task:
            self["[name=task]"].select_option(task)
        if seed is not None:
            self["[name=seed]"].fill(str(seed))
        if options:
            self["#options summary"].click()
            self.fill_in("#options", options)
        self.press("Reset")
        begun, asked = self[f"#episode-link[href]:not([href='{before}'])"], self["#confirm[open]"]
        begun.or_(asked).wait_for()
        if asked.count():
            self.press("Discard it")
        begun.wait_for()
        return self.episode_id

    @property
    def episode_id(self):
        return self["#episode-link[href]"].get_attribute("href").rpartition("/")[2]

    def fill_in(self, form, values):
        for name, value in values.items():
            label = name.replace("_", " ").capitalize()
            if (radios := self[form].get_by_role("group", name=label)).count():
                radios.get_by_label(value, exact=True).check()
            elif (control := self[form].get_by_label(label, exact=True)).evaluate("each => each.tagName") == "SELECT":
                control.select_option(label={True: "yes", False: "no"}.get(value, value))
            else:
                control.fill(", ".join(value) if isinstance(value, list) else str(value))

    def type_in_editor(self, text):
        self[".editor textarea"].fill(text)

    def step(self, **action):
        taken = self["#history li"].count()
        self.fill_in("#act", action)
        self.press("Step")
        expect(self["#history li"]).to_have_count(taken + 1)

    def chart(self, selector):
        """What a chart has drawn: each line's values, by its name."""
        read = """canvas => Chart.getChart(canvas).data.datasets.toReversed().map(
            line => [line.label, line.data.map(point => point.y)])"""
        return dict(self[selector].locator("canvas[aria-label]").first.evaluate(read))
