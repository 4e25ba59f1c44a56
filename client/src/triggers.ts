// Tells which files are worth starting the server for. The server decides what a kernel is.

import type * as vscode from "vscode";

const PYTHON_KERNEL = new RegExp(
  [
    /\bcuda\.jit\b|\bnumba(\.cuda|_cuda\w*)\b|\bnumba\s+import\s+(\([^)]*|[^\n]*)\bcuda\b/,
    /\b(Raw(Kernel|Module)|(Elementwise|Reduction)Kernel|rawkernel)\b/,
    /\btarget\s*=\s*["']cuda["']/,
    /\b(__global__|(Dynamic)?SourceModule|load_inline)\b|\bcuda\.core\b/,
    // Kernels that are only listed as not checked.
    /\b(triton\.jit|(wp|warp)\.kernel|cuda\.tile|(cp|cupy)\.fuse)\b/,
  ]
    .map((each) => each.source)
    .join("|"),
);

export function mayHoldKernels(document: vscode.TextDocument): boolean {
  if (document.uri.scheme === "vscode-notebook-cell") {
    const text = document.getText();
    return document.languageId !== "markdown" && (PYTHON_KERNEL.test(text) || /\b__global__\b/.test(text));
  }
  if (!["file", "untitled"].includes(document.uri.scheme)) return false;
  if (document.languageId === "python") return PYTHON_KERNEL.test(document.getText());
  if (["cpp", "c"].includes(document.languageId) && /\b__(global|device)__\b/.test(document.getText())) return true;
  return document.languageId === "cuda-cpp" || /\.cuh?$/.test(document.fileName);
}
