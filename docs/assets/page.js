// Fold long output, and let the keyboard reach whatever scrolls.

const MOST_LINES = 30;

for (const output of document.querySelectorAll(".kg-output")) {
  const lines = output.querySelectorAll("code > span[id]").length;
  if (lines <= MOST_LINES) continue;
  const button = Object.assign(document.createElement("button"), { className: "kg-unfold" });
  button.onclick = () => {
    const folded = output.classList.toggle("kg-folded");
    button.textContent = folded ? `Show all ${lines} lines` : "Show less";
    button.ariaExpanded = !folded;
    if (folded && button.isConnected) button.scrollIntoView({ block: "nearest" });
  };
  button.onclick();
  output.append(button);
}

const scrollers = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
  }
});
for (const each of document.querySelectorAll("pre > code, .md-typeset__scrollwrap, .kg-figure__drawing")) {
  scrollers.observe(each);
}

// The theme leaves its search dialog without a name.
document.querySelector(".md-search")?.setAttribute("aria-label", "Search");
