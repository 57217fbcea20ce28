// The upload button of Load Text, and dropping a file on that node.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const SUFFIXES = [".txt", ".md", ".markdown", ".epub", ".srt", ".vtt", ".ass", ".ssa"];

async function upload(node, file) {
  const body = new FormData();
  body.append("image", file); // ComfyUI's one route for uploads takes any file, and never overwrites one
  try {
    const reply = await api.fetchApi("/upload/image", { method: "POST", body });
    if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
    const { name } = await reply.json();
    const widget = node.widgets.find((widget) => widget.name === "file");
    if (!widget.options.values.includes(name)) widget.options.values.push(name);
    widget.value = name;
    node.setDirtyCanvas(true, true);
  } catch (error) {
    const detail = `${file.name} was not uploaded (${error.message}). Copy it into ComfyUI's input folder and press R.`;
    app.extensionManager.toast.add({ severity: "error", summary: "MOSS-TTS", detail });
  }
}

function chooseFile(node) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: SUFFIXES.join(",") });
  input.onchange = () => input.files.length && upload(node, input.files[0]);
  input.click();
}

app.registerExtension({
  name: "moss-tts.upload",
  nodeCreated(node) {
    if (node.comfyClass !== "MossTTSLoadText") return;
    const button = node.addWidget("button", "upload a file", null, () => chooseFile(node), { serialize: false });
    button.serialize = false;
    node.onDragOver = (event) => [...(event.dataTransfer?.items ?? [])].some((item) => item.kind === "file");
    node.onDragDrop = (event) => {
      const file = [...event.dataTransfer.files].find(({ name }) => SUFFIXES.some((end) => name.toLowerCase().endsWith(end)));
      if (file) upload(node, file);
      return Boolean(file);
    };
  },
});
