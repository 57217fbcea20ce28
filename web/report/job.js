// How each event of a queued prompt changes the reports of the workflow that it was queued from.
import { isOurs } from "../nodes.js";

/** The types of our nodes in an API prompt, by execution id. */
export function ourNodeTypes(prompt) {
  const nodeTypes = {};
  for (const [id, node] of Object.entries(prompt)) {
    if (isOurs(node.class_type)) nodeTypes[id] = node.class_type;
  }
  return nodeTypes;
}

/** The text of an error that ComfyUI found before the run. */
function validationText(error) {
  if (error.type === "custom_validation_failed") {
    return error.details.replace(`${error.extra_info.input_name} - `, ""); // What remains is our own sentence.
  }
  return `${error.message}: ${error.details}`;
}

/** Our errors are whole sentences. Any other may mean nothing without its type, as a KeyError does. */
function exceptionText({ exception_type: type, exception_message: message }) {
  return type.includes(".mosstts.") ? message.trim() : `${type}: ${message.trim()}`;
}

export class Job {
  /** `nodeErrors` are ComfyUI's reasons for refusing nodes. It still runs the outputs that do not need those. */
  constructor({ reports, takeLists }, { nodeTypes, nodeErrors }) {
    this.reports = reports;
    this.takeLists = takeLists;
    this.nodeTypes = nodeTypes;
    this.nodeErrors = nodeErrors;
  }

  /** Drops the last run's reports. Those of cached nodes still hold, unless they tell of a failure. */
  start(cachedIds) {
    for (const id of Object.keys(this.nodeTypes)) {
      const stillHolds = cachedIds.includes(id) && this.reports[id]?.summary;
      if (!stillHolds) delete this.reports[id];
    }
    this.showRefusals();
  }

  showRefusals() {
    for (const [id, { errors }] of Object.entries(this.nodeErrors)) {
      const fields = errors.map((error) => error.extra_info?.input_name);
      this.replace(id, { error: errors.map(validationText).join("\n"), fields });
    }
  }

  finishNode(id, output) {
    if (!output?.moss_summary) return;
    const { moss_warnings: warnings, moss_warning_fields: warningFields } = output;
    this.replace(id, { warnings, warningFields, summary: output.moss_summary.join("\n") });
    // A list outlasts the report, so that it stays in view while a retake is made, and after a run that fails.
    if (output.moss_take_list) this.takeLists[id] = { nodeType: this.nodeTypes[id], id: output.moss_take_list[0] };
    else delete this.takeLists[id];
  }

  fail(event) {
    this.amend(event.node_id, { error: exceptionText(event) });
  }

  /** Takes every status line away, since no node of the job is running any more. */
  stop() {
    for (const id of Object.keys(this.nodeTypes)) delete this.reports[id]?.status;
  }

  replace(id, report) {
    if (id in this.nodeTypes) this.reports[id] = { nodeType: this.nodeTypes[id], ...report };
  }

  amend(id, changes) {
    this.replace(id, { ...this.reports[id], ...changes });
  }
}
