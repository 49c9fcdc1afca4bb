// @ts-check
// Gives each command a copy button. Everything else on the page works without a script.

/** @param {Element} code @returns {Promise<boolean>} */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    return true;
  } catch {
    // Over plain HTTP, browsers offer the clipboard API only to localhost.
    getSelection()?.selectAllChildren(code);
    return document.execCommand("copy");
  }
}

for (const code of document.querySelectorAll(".command code")) {
  const button = document.createElement("button");
  button.textContent = "Copy";
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    button.textContent = (await copy(code)) ? "Copied" : "Selected";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  code.closest(".command")?.append(button);
}
