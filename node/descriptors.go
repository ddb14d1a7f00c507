package node

// reservedFiles is how many of a limit's descriptors are kept for storage, peers and webhooks: half of a small limit,
// then 4,096, and an eighth of a large one.
func reservedFiles(limit int) int { return max(min(limit/2, 4096), limit/8) }

// connectionLimit is how many connections clients may have.
func connectionLimit() int {
	limit := openFileLimit()
	return limit - reservedFiles(limit)
}

// webhookConnectionLimit is half of the reserve, since clients decide how many calls a webhook gets.
func webhookConnectionLimit() int { return reservedFiles(openFileLimit()) / 2 }

// storeFileLimit is how many table files the stores may keep open. Each takes memory too, so it has a ceiling.
func storeFileLimit() int { return min(reservedFiles(openFileLimit())/4, 16_384) }

// strangerLimit is how many connections to the peer port may have yet to show the cluster key.
func strangerLimit() int { return reservedFiles(openFileLimit()) / 8 }

// gossipConnectionLimit is how many connections the gossip port keeps. Each may take a buffer too, so it has a ceiling.
func gossipConnectionLimit() int { return min(max(reservedFiles(openFileLimit())/32, 1), 128) }

// unlimitedFiles stands for no limit.
const unlimitedFiles = 1 << 30
