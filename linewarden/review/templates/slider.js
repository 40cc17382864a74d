document.addEventListener("input", (event) => {
  event.target.closest(".slider")?.style.setProperty("--at", event.target.value + "%");
});
