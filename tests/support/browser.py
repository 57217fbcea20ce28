"""ComfyUI's real frontend in Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
READY = "!!(window.app?.extensionManager && window.LiteGraph?.registered_node_types?.MossTTSGenerate)"
RUN = """async () => {
  const api = app.api, ending = new Promise((resolve) => {
    for (const kind of ["success", "error", "interrupted"])
      api.addEventListener(`execution_${kind}`, ({detail}) => resolve(detail?.exception_message ?? kind));
    setTimeout(() => resolve("no answer"), 120000);
  });
  await app.queuePrompt(0);
  return Object.keys(app.lastNodeErrors ?? {}).length ? JSON.stringify(app.lastNodeErrors) : ending;
}"""


class Canvas:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, workflow):
        """Gives the API graph that it would send."""
        self.page.evaluate("async (workflow) => { await app.loadGraphData(workflow) }", workflow)
        return self.graph()

    def graph(self):
        nodes = self.page.evaluate("async () => (await app.graphToPrompt()).output")
        return {key: {"class_type": node.get("class_type"), "inputs": node["inputs"]} for key, node in nodes.items()}

    def set(self, node_id, **values):
        script = """([id, values]) => Object.entries(values).forEach(([name, value]) =>
            app.graph.getNodeById(id).widgets.find((widget) => widget.name === name).value = value)"""
        self.page.evaluate(script, [int(node_id), values])

    def run(self):
        return self.page.evaluate(RUN)


@contextmanager
def open_canvas(host, **settings):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    host.request("/settings", {"Comfy.TutorialCompleted": True, "Comfy.Locale": "en", **settings})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, origin = browser.new_page(viewport={"width": 1600, "height": 900}), f"http://{host.address}"
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.goto(origin, timeout=180_000)
        page.wait_for_function(READY, timeout=180_000)
        page.wait_for_timeout(2000)  # it then restores its last workflow
        yield Canvas(page)
        browser.close()
