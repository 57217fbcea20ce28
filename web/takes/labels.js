// The words of the list of takes.
import { isChinese } from "../nodes.js";

const ENGLISH = {
  heading: (count, doubts) => `Segments: ${count.toLocaleString()}, doubtful: ${doubts.toLocaleString()}`,
  planHeading: (count, leftOut) => `Plan. Segments: ${count.toLocaleString()}, left out: ${leftOut.toLocaleString()}`,
  search: "Search",
  onlyDoubts: "only doubts",
  onlyLeftOut: "only left out",
  leftOut: "Left out",
  nothingFound: "No segment matches.",
  chapter: (number) => `ch. ${number}`,
  take: (number) => `take ${number}`,
  pending: (number) => `take ${number} after the next run`,
  play: "Play",
  stop: "Stop",
  retake: "Retake",
  keep: "Keep",
  kept: "Kept",
  listGone: "The list of takes is no longer stored. Change any input and run again to get a new one.",
  takeGone: "This take is not in the resume folder, so it cannot be played. Keep it to have it made again.",
  linked: "Another node supplies retakes. Add this line there: ",
  noMoreTakes: (last) => `A segment has at most ${last} takes. Reword it to start again.`,
};

const CHINESE = {
  heading: (count, doubts) => `片段：${count}，存疑：${doubts}`,
  planHeading: (count, leftOut) => `计划。片段：${count}，略去：${leftOut}`,
  search: "搜索",
  onlyDoubts: "只看存疑",
  onlyLeftOut: "只看略去",
  leftOut: "略去",
  nothingFound: "没有符合条件的片段。",
  chapter: (number) => `第 ${number} 章`,
  take: (number) => `录音 ${number}`,
  pending: (number) => `下次运行后为录音 ${number}`,
  play: "播放",
  stop: "停止",
  retake: "重录",
  keep: "保留",
  kept: "已保留",
  listGone: "片段列表已不存在。修改任一输入后再次运行即可重新生成。",
  takeGone: "续读文件夹中没有这条录音，无法播放。点击“保留”可重新生成。",
  linked: "“重录”由其他节点提供。请在那里添加这一行：",
  noMoreTakes: (last) => `每个片段最多有 ${last} 条录音。修改文字后可重新开始。`,
};

export function labels() {
  return isChinese() ? CHINESE : ENGLISH;
}
