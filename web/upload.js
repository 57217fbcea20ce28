// Uploads a file for Load Text or Book, from the node's button or from a drop on the node.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { showNewFile } from "./chapters.js";
import { findWidget, inputOptions, isChinese, readsFiles } from "./nodes.js";

function suffixesOf(node) {
  return inputOptions(node, "file").moss_suffixes;
}

function canRead(node, file) {
  return suffixesOf(node).some((suffix) => file.name.toLowerCase().endsWith(suffix));
}

function showError(detail) {
  app.extensionManager.toast.add({ severity: "error", summary: "MOSS-TTS", detail });
}

/** Gives the name that the file has on the server, which differs if another file had its name. */
async function upload(file) {
  const body = new FormData();
  body.append("image", file); // ComfyUI's one route for uploads takes any kind of file.
  const reply = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  const { name } = await reply.json();
  return name;
}

function select(node, name) {
  const widget = findWidget(node, "file");
  if (!widget.options.values.includes(name)) widget.options.values.push(name);
  widget.value = name;
  showNewFile(node);
  node.setDirtyCanvas(true, true);
}

async function useFile(node, file) {
  // The file dialog's filter is only a suggestion, which "All files" turns off.
  if (!canRead(node, file)) {
    showError(`${file.name} is of a kind that cannot be read. Save it as one of ${suffixesOf(node).join(", ")}.`);
    return;
  }
  try {
    select(node, await upload(file));
  } catch (error) {
    showError(`${file.name} was not uploaded (${error.message}). Copy it into ComfyUI's input folder and press R.`);
  }
}

function chooseFile(node) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: suffixesOf(node).join(",") });
  input.onchange = () => {
    if (input.files.length > 0) useFile(node, input.files[0]);
  };
  input.click();
}

function isFileDrag(event) {
  const items = [...(event.dataTransfer?.items ?? [])];
  return items.some((item) => item.kind === "file");
}

/** Gives false for other kinds of file, which ComfyUI then handles: a dropped workflow still opens. */
function useDroppedFile(node, event) {
  const file = [...event.dataTransfer.files].find((dropped) => canRead(node, dropped));
  if (file) useFile(node, file);
  return Boolean(file);
}

app.registerExtension({
  name: "moss-tts.upload",
  nodeCreated(node) {
    if (!readsFiles(node)) return;
    const button = node.addWidget("button", "upload a file", null, () => chooseFile(node), { serialize: false });
    button.serialize = false; // Saved values are matched to widgets by position.
    if (isChinese()) button.label = "上传文件";
    node.onDragOver = isFileDrag;
    node.onDragDrop = (event) => useDroppedFile(node, event);
  },
});
