// Keeps the reports of each open workflow, and the workflow that each queued job belongs to.
//
// A report is { nodeType, error, fields, warnings, warningFields, status, summary, cancelled }. Only the first is required.
// Reports are kept apart from the nodes, which ComfyUI builds anew on every tab switch and undo, and apart from the
// workflow's data, which users share. They outlive a reload in the browser tab's sessionStorage.
import { app } from "../../../scripts/app.js";

const STORAGE_KEY = "moss-tts.reports";

// The key is ComfyUI's workflow object. A graph's id would not do, since two tabs of one template have the same id,
// and a path changes when the workflow is first saved.
const records = new WeakMap();
const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
const beforeReload = new Map(stored.map(([path, record]) => [path, { ...emptyRecord(), ...record }]));

function workflowStore() {
  return app.extensionManager.workflow;
}

/** A workflow's record: `reports` and `takeLists` by execution id, and its unfinished `jobs` by prompt id. */
function emptyRecord() {
  return { reports: {}, takeLists: {}, jobs: {} };
}

function recordOf(workflow) {
  if (!records.has(workflow)) {
    records.set(workflow, beforeReload.get(workflow.path) ?? emptyRecord());
    beforeReload.delete(workflow.path);
  }
  return records.get(workflow);
}

export function activeRecord() {
  const workflow = workflowStore().activeWorkflow;
  if (!workflow) return emptyRecord();
  // After a reload, another workflow may have taken the path of one that ComfyUI did not restore.
  const { graphIdBeforeReload } = recordOf(workflow);
  if (graphIdBeforeReload && graphIdBeforeReload !== workflow.activeState.id) records.set(workflow, emptyRecord());
  delete recordOf(workflow).graphIdBeforeReload;
  return recordOf(workflow);
}

/** The records of the open workflows, with those that ComfyUI has yet to reopen after a reload. */
export function allRecords() {
  const open = workflowStore().openWorkflows.map(recordOf);
  return [...open, ...beforeReload.values()];
}

function entryToStore(workflow) {
  return [workflow.path, { graphIdBeforeReload: workflow.activeState?.id, ...recordOf(workflow) }];
}

window.addEventListener("pagehide", () => {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(workflowStore().openWorkflows.map(entryToStore)));
});
