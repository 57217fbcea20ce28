"""ComfyUI's real frontend in Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
TIMEOUT_MS = 90_000
READY = """!!(window.app?.extensionManager?.workflow.activeWorkflow && !app.extensionManager.spinner
    && window.LiteGraph?.registered_node_types?.MossTTSGenerate)"""
RUN = """async () => {
  const ending = new Promise((resolve) => {
    for (const kind of ["success", "error", "interrupted"])
      app.api.addEventListener(`execution_${kind}`, ({detail}) => resolve(detail?.exception_message ?? kind));
    setTimeout(() => resolve("no answer"), 120000);
  });
  await app.queuePrompt(0);
  return Object.keys(app.lastNodeErrors ?? {}).length ? JSON.stringify(app.lastNodeErrors) : ending;
}"""
# The node's report as it is on the page: an element that is not attached shows nothing.
REPORT = """(id) => {
  const element = app.canvas.graph.getNodeById(id).widgets?.find(({name}) => name === "moss_report")?.element;
  return element?.checkVisibility() ? element.querySelector(".moss-tts-report").innerText : "";
}"""


class Canvas:
    """Drives the page. Node ids are those of the graph in view."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def wait_until_ready(self):
        self.page.wait_for_function(READY, timeout=180_000)
        self.page.wait_for_timeout(2000)  # The frontend then restores its last workflow.

    def reload(self):
        self.page.reload(timeout=180_000)
        self.wait_until_ready()

    def use_nodes_2(self, enabled):
        self.page.evaluate("(enabled) => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', enabled)", enabled)

    def open(self, workflow):
        """Opens a workflow in a new tab, and gives the API graph that it would send."""
        self.page.evaluate("async (workflow) => { await app.loadGraphData(workflow) }", workflow)
        return self.graph()

    def tab(self):
        return self.page.evaluate("app.extensionManager.workflow.activeWorkflow.path")

    def switch_to(self, path):
        script = """async (path) => {
            const workflow = app.extensionManager.workflow.getWorkflowByPath(path);
            await app.loadGraphData(workflow.activeState, true, true, workflow);
        }"""
        self.page.evaluate(script, path)

    def command(self, name):
        self.page.evaluate("(name) => app.extensionManager.command.execute(name)", name)

    def graph(self):
        nodes = self.page.evaluate("async () => (await app.graphToPrompt()).output")
        return {key: {"class_type": node.get("class_type"), "inputs": node["inputs"]} for key, node in nodes.items()}

    def saved(self):
        """The workflow as it would be saved."""
        return self.page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))")

    def on_node(self, node_id, expression):
        """Evaluates JavaScript in which `node` is the node and `widget(name)` one of its widgets."""
        script = """(id) => {
            const node = app.canvas.graph.getNodeById(id);
            const widget = (name) => node.widgets.find((each) => each.name === name);
            return EXPRESSION;
        }"""
        return self.page.evaluate(script.replace("EXPRESSION", expression), int(node_id))

    def set(self, node_id, **values):
        """Changes widgets, as one step that can be undone."""
        script = """([id, values]) => {
            const widgets = app.canvas.graph.getNodeById(id).widgets;
            for (const [name, value] of Object.entries(values))
                widgets.find((widget) => widget.name === name).value = value;
            app.extensionManager.workflow.activeWorkflow.changeTracker.checkState();
            app.canvas.draw(true, true);
        }"""
        self.page.evaluate(script, [int(node_id), values])

    def queue(self):
        self.page.evaluate("app.queuePrompt(0)")

    def run(self):
        """Gives "success", "interrupted", or the text of an error."""
        return self.page.evaluate(RUN)

    def report(self, node_id):
        return self.page.evaluate(REPORT, int(node_id))

    def wait_for_report(self, node_id, text):
        """Gives the node's whole report, once it holds `text`."""
        self.page.wait_for_function(f"([id, text]) => ({REPORT})(id).includes(text)", arg=[int(node_id), text])
        return self.report(node_id)

    def settle(self):
        """Lets the page draw, measure and draw again."""
        self.page.evaluate("async () => { for (let i = 0; i < 6; i++) await new Promise(requestAnimationFrame) }")


@contextmanager
def open_canvas(host, **settings):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    defaults = {"Comfy.TutorialCompleted": True, "Comfy.Locale": "en", "Comfy.VueNodes.Enabled": False}
    host.request("/settings", defaults | settings)
    origin = f"http://{host.address}"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(TIMEOUT_MS)
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.goto(origin, timeout=180_000)
        canvas = Canvas(page)
        canvas.wait_until_ready()
        yield canvas
        browser.close()
