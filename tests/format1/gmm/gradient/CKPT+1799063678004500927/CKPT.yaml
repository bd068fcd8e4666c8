# yamllint disable
end-of-epoch: true
unixtime: 1799063678.0021553
