-- Returns whether the epoch is hidden, the two sections that hold settings, and whether CONFIG GET may be tried.
return {epoch() == '' and 1 or 0, info('persistence') .. info('memory'), may('CONFIG', 'GET', 'save') and 1 or 0}
