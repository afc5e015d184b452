package search

import "strings"

// synonyms maps a term to the others that tool authors use for the same thing,
// in English, Chinese and Japanese.
var synonyms = relate(
	"get fetch retrieve obtain read 获取 读取 取得",
	"search find query lookup discover 搜索 查询 查找 検索",
	"list enumerate 列表 列出 一覧",
	"show display view 显示 查看 表示",
	"create make new add generate 创建 添加 生成 作成 追加",
	"update edit modify change 更新 编辑 修改 編集 変更",
	"delete remove erase 删除 削除",
	"write save store 写入 保存",
	"run execute invoke 运行 执行 実行",
	"start launch begin 启动 起動",
	"stop cancel kill terminate 停止 取消",
	"send post 发送 送信",
	"convert transform 转换 変換",
	"calculate compute 计算 計算",
	"check verify validate 检查 验证 確認",
	"copy duplicate clone 复制",
	"analyze analysis analytics 分析",
	"summary summarize 摘要 总结 要約",
	"recommend suggest 推荐", "translate 翻译 翻訳", "download 下载", "upload 上传", "buy purchase shop 购买 購入",

	"directory folder dir 目录",
	"image picture photo 图片 图像 画像",
	"chart graph plot diagram 图表",
	"document doc 文档 文書",
	"email mail 邮件",
	"database db",
	"website site webpage 网站 网页",
	"url link 链接",
	"issue ticket bug",
	"latest recent newest 最新",
	"popular trending hot 热门 人気",
	"price cost 价格 価格",
	"location place 位置 地点 場所",
	"trip travel 旅行 旅游",
	"movie film 电影 映画",
	"music song 音乐 音楽",
	"file 文件", "data 数据", "user 用户", "message 消息", "comment 评论", "article 文章 記事", "video 视频 動画",
	"time 时间 時間", "date 日期 日付", "calendar 日历", "weather 天气 天気", "news 新闻", "map 地图 地図",
	"address 地址 住所", "route 路线 経路", "city 城市 都市", "stock 股票 株価", "code 代码", "task 任务",
)

// fillers are the terms with which people ask for anything. They are rare in
// descriptions of tools, and so would otherwise count for a great deal.
var fillers = queryTerms(
	"please help need want would could like tell give provide let know try able possible assist looking interested " +
		"thanks hi hello hey really also good great best specific specifically particular various certain " +
		"use using way something anything someone things information details regarding related based including ll ve re",
)

func relate(groups ...string) map[string][]string {
	related := map[string][]string{}
	for _, group := range groups {
		var terms []string
		for word := range strings.FieldsSeq(group) {
			terms = append(terms, termOf(word))
		}
		for _, term := range terms {
			for _, other := range terms {
				if other != term {
					related[term] = append(related[term], other)
				}
			}
		}
	}
	return related
}
