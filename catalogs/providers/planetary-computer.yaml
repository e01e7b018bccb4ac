api: https://planetarycomputer.microsoft.com/api/stac/v1
signed: true
