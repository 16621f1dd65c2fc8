secrets: [crash-alerts] # with the key `url`
