env:
  - {name: INVENTORY_URL, value: "https://inventory.example/pods"}
secrets: [inventory] # with the key `token`
