// Opens workflows of richservo/comfyui-moss-tts, whose nodes have our ids and their widgets in another order.
import { app } from "../../scripts/app.js";

const SAMPLING = ["seed", "control_after_generate", "temperature", "top_p", "top_k", "repetition_penalty", "max_new_tokens"];
const HANDLES = ["head_handle", "tail_handle"];
const TRANSCRIPTS = ["s1_prompt_text", "s2_prompt_text"];
const LANGUAGES = { auto: "auto", zh: "Chinese", en: "English", ja: "Japanese", ko: "Korean" };

// For each node, the earlier pack's widgets in order, and how to tell its saved values from ours: the value at
// `index` has a `type` that ours never has there.
const EARLIER_NODES = {
  MossTTSGenerate: {
    widgets: ["language", "text", ...SAMPLING, "enable_duration_control", "duration_tokens", ...HANDLES],
    marker: { index: 1, type: "string" },
  },
  MossTTSVoiceDesign: {
    widgets: ["language", "text", "instruction", ...SAMPLING, ...HANDLES],
    marker: { index: 2, type: "string" },
  },
  MossTTSSoundEffect: {
    widgets: ["ambient_sound", "duration_seconds", ...SAMPLING, ...HANDLES],
    marker: { index: 9, type: "number" },
  },
  MossTTSDialogue: {
    widgets: ["language", "dialogue_text", "speaker_count", "normalize_text", ...SAMPLING, ...HANDLES, ...TRANSCRIPTS],
    marker: { index: 1, type: "string" },
  },
};

function isFromEarlierPack(saved, { marker }) {
  const values = saved.widgets_values;
  return Array.isArray(values) && typeof values[marker.index] === marker.type;
}

/** The saved node with its values in our order. Widgets that the earlier pack lacks keep their defaults. */
function converted(node, saved, { widgets: names }) {
  const values = Object.fromEntries(names.map((name, index) => [name, saved.widgets_values[index]]));
  values.language = LANGUAGES[values.language];
  const savedWidgets = node.widgets.filter((widget) => widget.serialize !== false);
  const result = { ...saved, widgets_values: savedWidgets.map((widget) => values[widget.name] ?? widget.value) };
  delete result.widgets_values_named; // Newer frontends save this copy of the values too.
  return result;
}

app.registerExtension({
  name: "moss-tts.earlier-pack",
  beforeRegisterNodeDef(nodeType, nodeData) {
    if (!Object.hasOwn(EARLIER_NODES, nodeData.name)) return;
    const earlier = EARLIER_NODES[nodeData.name];
    const configure = nodeType.prototype.configure;
    nodeType.prototype.configure = function (saved, ...rest) {
      const ours = isFromEarlierPack(saved, earlier) ? converted(this, saved, earlier) : saved;
      return configure.call(this, ours, ...rest);
    };
  },
});
