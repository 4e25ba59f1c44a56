// The server's own messages. docs/editors.md describes them.

import type { WorkspaceEdit } from "vscode-languageclient/node";

/** A kernel, by its name or by a line in or near it. */
export interface Place {
  uri: string;
  line?: number;
  character?: number;
  kernel?: string;
}

export type Question = Place & { kind?: string; architectures?: boolean; offer?: string };

export interface Status {
  uri: string;
  version: number;
  stage: "planned" | "compiled" | "checked" | "done";
  state: "none" | "compiling" | "bad settings" | "tool missing" | "tool failed" | "stale" | "no counts" | "assumed types" | "ready";
  detail: string;
  arch: string;
  target: string;
}

interface Answer {
  /** Of its name; null for a kernel of another file. */
  line: number | null;
  /** In a notebook, the cell that this line is of. */
  uri?: string;
  kernel: string;
  /** With the instantiation, if it has several. A server of an earlier release gives none. */
  title?: string;
  version: number;
  stale: boolean;
}

/** What ties a listing to one source file. */
export interface Links {
  /** For each row of the listing. */
  lines: number[][];
  live: [line: number, registers: number][];
}

export interface Views {
  machineCode: Answer & Links & { text: string; others?: (Links & { uri: string })[] };
  report: Answer & { html: string };
  fixes: Answer & { fixes: { title: string; of?: string; before: string; after: string }[]; offers: string[] };
  signatures: Answer & {
    signatures: { signature: string; source: string; figures: string; shown: boolean }[];
    pins: { title: string; edit: WorkspaceEdit }[];
  };
}
