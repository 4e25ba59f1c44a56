-- Run by `nvim --headless --clean -l`, on the numba example: diagnostics, hover, lens, the machine code and a fix.

local PATIENCE = 180000

vim.cmd("filetype on")
vim.o.swapfile = false
vim.lsp.config("kernelsight", {
  cmd = { "kernelsight", "server" },
  filetypes = { "python", "cuda" },
  root_markers = { "kernelsight.toml", "pyproject.toml", ".git" },
  settings = { kernelsight = { arch = "sm_90" } },
})
vim.lsp.enable("kernelsight")
vim.cmd.edit("examples/numba_mosaic.py")
local buffer = vim.api.nvim_get_current_buf()

local function eventually(what, probe)
  local found
  vim.wait(PATIENCE, function()
    found = probe()
    return found ~= nil and found ~= false
  end, 200)
  return assert(found, "there was no " .. what)
end

local client = eventually("server", function()
  return vim.lsp.get_clients({ bufnr = buffer })[1]
end)

local function ask(method, params)
  params.textDocument = { uri = vim.uri_from_bufnr(buffer) }
  local answer = assert(client:request_sync(method, params, PATIENCE, buffer))
  assert(not answer.err, vim.inspect(answer.err))
  return answer.result
end

local function instructions()
  local line = vim.fn.search("^def mosaic", "nw") - 1
  local hover = ask("textDocument/hover", { position = { line = line, character = 5 } })
  local text = hover and hover.contents.value or ""
  return not text:find("Stale") and text:match("(%d+) instructions")
end

local diagnostic = eventually("diagnostic", function()
  return vim.diagnostic.get(buffer)[1]
end)
assert(diagnostic.code == "wide-index", diagnostic.code)
local before = eventually("hover", instructions)

local lens = ask("textDocument/codeLens", {})[1].command
assert(lens.title:find(before .. " instructions"), lens.title)
client:exec_cmd(lens, { bufnr = buffer })
eventually("machine code", function()
  return vim.api.nvim_get_current_buf() ~= buffer
end)
assert(vim.fn.search("EXIT") > 0)
vim.api.nvim_set_current_buf(buffer)

local at = { line = diagnostic.lnum, character = diagnostic.col }
local fix = eventually("fix", function()
  local actions = ask("textDocument/codeAction", { range = { start = at, ["end"] = at }, context = { diagnostics = {} } })
  return vim.iter(actions):find(function(action)
    return action.isPreferred == true
  end)
end)
vim.lsp.util.apply_workspace_edit(fix.edit, client.offset_encoding)
eventually("end to the diagnostic", function()
  return #vim.diagnostic.get(buffer) == 0
end)
local after = eventually("hover after the fix", instructions)
assert(fix.title:find(before .. " -> " .. after .. " instructions", 1, true), fix.title)

client:stop()
print(("Neovim: diagnostics, hover, lens, machine code and a fix (%s -> %s instructions)\n"):format(before, after))
