// Puts the fixed wording of a status and a report into Chinese. Errors and warnings are free text, and stay English.
import { findWidget } from "../nodes.js";

// The stages of `Progress` in mosstts/core/types.py.
const STAGES = {
  Checking: "正在检查",
  Downloading: "正在下载",
  Connecting: "正在连接",
  Loading: "正在加载",
  Encoding: "正在编码",
  Reading: "正在读取",
  Generating: "正在生成",
  Decoding: "正在解码",
  Listening: "正在听校",
  Speaking: "正在朗读",
  Converting: "正在转换",
  Saving: "正在保存",
};

const STATUS_PHRASES = [
  [/^[A-Z][a-z]+/, (stage) => STAGES[stage] ?? stage],
  [/([\d.]+) of ([\d.]+) GB$/, "$1 / $2 GB"],
  [/, segment (\d+) of (\d+)/, "，第 $1 段，共 $2 段"],
  [/, piece (\d+) of (\d+)/, "，第 $1 段，共 $2 段"],
  [/, ([\d hmins]+) left$/, "，还需 $1"],
];

// Each is anchored at the start of a line, so that users' words in a line stay as they are.
const REPORT_LINES = [
  [/^Takes: (\d+), with (\d+) retries; (\d+) from an earlier run$/, "录音：$1 条，重试 $2 次；$3 条来自之前的运行"],
  [/^Plan: ([\d,]+) segments?, about (\S+) of audio\. Nothing was spoken\.$/, "计划：$1 个片段，音频约 $2。尚未朗读。"],
  [/^Length: (\S+) s at (\d+) Hz$/, "时长：$1 秒，$2 Hz"],
  [
    /^Speed: (\S+) steps a second, (\S+)x real time \((\S+) s, and (\S+) s to load\)$/,
    "速度：每秒 $1 步，$2 倍实时（用时 $3 秒，加载 $4 秒）",
  ],
  [/^Speed: (\S+)x real time \((\S+) s, and (\S+) s to load\)$/, "速度：$1 倍实时（用时 $2 秒，加载 $3 秒）"],
  [/^Language: (\w+), exaggeration (\S+), guidance (\S+)$/, "语言：$1，夸张度 $2，引导强度 $3"],
  [/^Pieces: /, "分段："],
  [/^(.*)\. The first run downloads (\S+) GB\.$/, "$1。首次运行需下载 $2 GB。"],
  [/^The listener checked the words of every take\.$/, "听校器已核对每条录音的文字。"],
  [/^Wrote (.*): (\d+) chapters?, (\S+)$/, "已写入 $1：$2 章，$3"],
  [/^Wrote /, "已写入 "],
  [/^Saved as /, "已保存为 "],
  [/^Left out: /, "已略去："],
  [/^Model: /, "模型："],
  [/^Settings: /, "设置："],
  [/^Speakers: /, "说话人："],
  [/^Tracks: /, "音轨："],
  [/^Transcript: /, "文字稿："],
];

function replaced(text, phrases) {
  return phrases.reduce((result, [english, chinese]) => result.replace(english, chinese), text);
}

export function chineseStatus(status) {
  return replaced(status, STATUS_PHRASES);
}

export function chineseSummary(summary) {
  return summary
    .split("\n")
    .map((line) => replaced(line, REPORT_LINES))
    .join("\n");
}

/** A line that gives the label of each input that a message names by its id. The inputs are those of `nodes`. */
export function inputLegend(ids, nodes) {
  const entries = [...new Set(ids)].flatMap((id) => {
    const label = nodes.map((node) => labelOf(node, id)).find(Boolean);
    return label ? [`${id} 即“${label}”`] : [];
  });
  return entries.join("；");
}

function labelOf(node, id) {
  const socket = [...node.inputs, ...node.outputs].find(({ name }) => name === id);
  return findWidget(node, id)?.label ?? socket?.label ?? socket?.localized_name;
}
