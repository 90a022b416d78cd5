
const body = document.querySelector("tbody");
const headings = [...document.querySelectorAll("th")];
const collator = new Intl.Collator("en", { numeric: true });

function compare(first, second, direction) {
  // Empty cells go last either way.
  if (!first.textContent || !second.textContent) return !first.textContent - !second.textContent;
  if ("number" in first.dataset) return direction * (first.dataset.number - second.dataset.number);
  return direction * collator.compare(first.textContent, second.textContent);
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const rows = [...body.rows];
    rows.sort((a, b) => compare(a.cells[column], b.cells[column], direction));
    body.append(...rows);
  });
});
