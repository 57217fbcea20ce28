// Opens workflows of richservo/comfyui-moss-tts, whose nodes have our ids and their widgets in another order.
import { app } from "../../scripts/app.js";

const SAMPLING = ["seed", "control_after_generate", "temperature", "top_p", "top_k", "repetition_penalty", "max_new_tokens"];
const HANDLES = ["head_handle", "tail_handle"];
const LANGUAGES = { auto: "auto", zh: "Chinese", en: "English", ja: "Japanese", ko: "Korean" };

// Its widgets, and a place where its saved value has a type that ours never has.
const EARLIER = {
  MossTTSGenerate: {
    widgets: ["language", "text", ...SAMPLING, "enable_duration_control", "duration_tokens", ...HANDLES],
    sign: [1, "string"],
  },
  MossTTSVoiceDesign: { widgets: ["language", "text", "instruction", ...SAMPLING, ...HANDLES], sign: [2, "string"] },
  MossTTSSoundEffect: { widgets: ["ambient_sound", "duration_seconds", ...SAMPLING, ...HANDLES], sign: [9, "number"] },
  MossTTSDialogue: {
    widgets: ["language", "dialogue_text", "speaker_count", "normalize_text", ...SAMPLING, ...HANDLES, "s1_prompt_text", "s2_prompt_text"],
    sign: [1, "string"],
  },
};

function inOurOrder(node, names, values) {
  const byName = Object.fromEntries(names.map((name, place) => [name, values[place]]));
  byName.language = LANGUAGES[byName.language];
  return node.widgets.filter((widget) => widget.serialize !== false).map((widget) => byName[widget.name] ?? widget.value);
}

app.registerExtension({
  name: "moss-tts.earlier-pack",
  beforeRegisterNodeDef(nodeType, nodeData) {
    if (!Object.hasOwn(EARLIER, nodeData.name)) return;
    const { widgets, sign: [place, type] } = EARLIER[nodeData.name];
    const configure = nodeType.prototype.configure;
    nodeType.prototype.configure = function (saved, ...rest) {
      const values = saved.widgets_values;
      if (Array.isArray(values) && typeof values[place] === type) {
        saved = { ...saved, widgets_values: inOurOrder(this, widgets, values) };
        delete saved.widgets_values_named;
      }
      return configure.call(this, saved, ...rest);
    };
  },
});
